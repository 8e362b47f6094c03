import sys

from qusnet.cli.main import main

sys.exit(main())
