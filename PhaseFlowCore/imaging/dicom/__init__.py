"""From DICOM files to a Stack or a Cine: headers, slices, the choice of a stack, its phases, its grid."""
