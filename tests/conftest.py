import os
import signal

os.environ.setdefault("ESQUE_VERIFY", "1")
# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
