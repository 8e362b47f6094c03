# Verasonics P4-2v, by the maker's figures as the MUST toolbox lists them.
array: phased
elements: 64
pitch: 0.3mm
frequency: 2.72MHz
bandwidth: 74%
height: 14mm
lens_focus: 60mm

# The scanner's settings, which are yours to give.
transmit: focused  # or plane, synthetic
foci: null  # as [20mm]
transmit_f_number: null
receive_f_number: null
