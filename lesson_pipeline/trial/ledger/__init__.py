"""What a trial has drawn, run and lost: its entries, and the files that keep them."""
