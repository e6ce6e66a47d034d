"""Reasoning techniques from the literature. Each strategy's module cites its paper."""
