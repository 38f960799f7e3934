"""Runs the team's services from a checkout: `make stack`, `backup`, `restore` and `rotate`. Not in the wheel."""
