"""How far a row lies from the normal ones, in the features of every depth of a stack, and when that is an alarm."""
