"""What a run needs in every toolbox."""
