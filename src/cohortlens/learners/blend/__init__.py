"""A blend of linear models, boosted trees and a forest, stacked on held-out scores."""
