"""`python app.py [WORKSPACE] [options]` opens the studio, as `synth ui` does."""

import sys

from synth.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "ui")
    sys.exit(main())
