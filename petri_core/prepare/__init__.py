"""From a photo to a model's input: finding the dish, the recipes, and their cache."""
