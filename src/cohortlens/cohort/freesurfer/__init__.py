"""Brain measures from FreeSurfer, FastSurfer, SynthSeg and the cohorts' own tables."""
