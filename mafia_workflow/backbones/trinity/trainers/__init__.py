"""Updates through Trinity's trainers: verl's and Tinker's."""
