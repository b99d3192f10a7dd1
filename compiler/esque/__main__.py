import sys

from esque.cli import main

sys.exit(main())
