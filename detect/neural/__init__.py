"""The neural engine: windows from a pretrained detector, and a class as one filter over them."""
