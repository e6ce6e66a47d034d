"""The work behind the built-in tools that need libraries which only some functions carry.

A deploy imports every tool's module, so these are kept apart and imported when a tool is called.
"""
