"""Internal. The results as JSON, as terminal text and as HTML. Every view is made from the one JSON document."""
