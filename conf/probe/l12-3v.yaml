# Verasonics L12-3v, by the maker's figures as the MUST toolbox lists them.
array: linear
elements: 192
pitch: 0.2mm
frequency: 7.54MHz
bandwidth: 93%
height: 5mm
lens_focus: 20mm

# The scanner's settings, which are yours to give.
transmit: focused  # or plane, synthetic
foci: null  # as [20mm]
transmit_f_number: null
receive_f_number: null
