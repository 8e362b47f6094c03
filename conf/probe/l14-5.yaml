# Ultrasonix L14-5/38, as the MUST toolbox and M. Schiffner's comp_ui_toolbox list it.
array: linear
elements: 128
pitch: 0.3048mm
frequency: 7.2MHz
bandwidth: 70%
height: 4mm
lens_focus: 16mm

# The scanner's settings, which are yours to give.
transmit: focused  # or plane, synthetic
foci: null  # as [20mm]
transmit_f_number: null
receive_f_number: null
