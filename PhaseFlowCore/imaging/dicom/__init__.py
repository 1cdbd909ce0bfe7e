"""DICOM input and output. Import these modules only when they are needed, because pydicom is slow to import."""
