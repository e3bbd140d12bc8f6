"""How good a forecast is. A validation loop and forecasts in files add to the same running sums."""
