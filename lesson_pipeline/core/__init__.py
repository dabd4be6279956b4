"""Internal. What every part needs: errors, text, wording, metrics, atomic files, output folders and git."""
