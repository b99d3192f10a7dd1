import os

os.environ.setdefault("ESQUE_VERIFY", "1")
