"""The report as one HTML file that needs no other. Tables are plain HTML; scripts add what can be clicked."""
