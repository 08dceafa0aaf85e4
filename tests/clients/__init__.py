"""Real coding agents and frameworks, through a real gateway to a fake upstream of every protocol: `make clients`."""
