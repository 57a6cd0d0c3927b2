"""Label shares, significant changes and phrases of scored reviews, by group and period."""
