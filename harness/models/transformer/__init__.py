"""Pretrained transformer encoders from Hugging Face."""
