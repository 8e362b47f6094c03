# Verasonics L11-5v, by the maker's figures as the MUST toolbox lists them.
array: linear
elements: 128
pitch: 0.3mm
frequency: 7.6MHz
bandwidth: 77%
height: 5mm
lens_focus: 18mm

# The scanner's settings, which are yours to give.
transmit: focused  # or plane, synthetic
foci: null  # as [20mm]
transmit_f_number: null
receive_f_number: null
