"""One pipeline from a scan to its maps. Windows and networks are its sources."""
