"""Translation memories: finding a text's units, repairing them, and taking hints from near ones."""
