import sys

from zsp_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
