"""What is particular to one toolbox. Each subpackage may import its own toolbox."""
