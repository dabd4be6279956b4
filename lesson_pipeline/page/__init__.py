"""Internal. How an effect is worded and drawn, for the weekly report and the trial's."""
