"""Formats the results of commands as tables, trees and exports."""
