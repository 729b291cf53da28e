"""Learning events from runs. What an event means is defined in `dpaudit.events`."""
