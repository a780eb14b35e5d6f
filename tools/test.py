import sys

from mpvit_plugins.cli import main

if __name__ == "__main__":
    main(["test", *sys.argv[1:]])
