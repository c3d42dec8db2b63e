"""The inputs of KataGo's networks."""
