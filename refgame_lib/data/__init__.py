"""From COCO files to features, contexts and partitions."""
