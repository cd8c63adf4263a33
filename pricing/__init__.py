"""What a GPU-hour costs and who pays for it: the two files that say so, and how they are matched."""
