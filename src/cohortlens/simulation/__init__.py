"""Made-up ADNI and AIBL downloads, with their real layouts and traps, and the truth behind them."""
