ruleDirs: [rules]
languageGlobs:
  cpp: ["*.cu", "*.cuh", "*.h", "*.inl"]
