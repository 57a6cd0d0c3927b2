"""The prepared corpus, the batch plan, the loop and the run folder."""
