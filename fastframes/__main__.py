import sys

from fastframes._cli import main

sys.exit(main())
