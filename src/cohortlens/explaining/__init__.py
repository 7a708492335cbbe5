"""Interventional SHAP values: exact for trees and linear models, estimated for the rest."""
