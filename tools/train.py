import sys

from mpvit_plugins.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
