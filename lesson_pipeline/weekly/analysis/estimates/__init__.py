"""What we measured: the effects of lessons, and whether the experiment behind them is fair."""
