"""KataGo's convolutional networks (Wu 2019), and their files."""

MODEL_NAME = "katago"
PLANES, NUMBERS = 22, 19
