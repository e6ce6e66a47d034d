"""The code that functions need only on AWS. Environment variables name the stack's resources."""
