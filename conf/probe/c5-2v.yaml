# Verasonics C5-2v, by the maker's figures as the MUST toolbox lists them.
array: curved
elements: 128
pitch: 0.508mm
radius: 49.57mm
frequency: 3.57MHz
bandwidth: 79%
height: 13.5mm
lens_focus: 60mm

# The scanner's settings, which are yours to give.
transmit: focused  # or plane, synthetic
foci: null  # as [20mm]
transmit_f_number: null
receive_f_number: null
