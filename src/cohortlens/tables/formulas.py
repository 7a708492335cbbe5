"""Text that a spreadsheet would run as a formula. An apostrophe in front disarms it."""

# The spreadsheet hides one leading apostrophe, so that needs another too. Python, Arrow and
# JavaScript all read this pattern.
RISKY = r"['=@\t\r][\s\S]*|[-+][\s\S]+"
