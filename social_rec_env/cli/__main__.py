"""`python -m social_rec_env.cli`."""

from social_rec_env.cli import main

if __name__ == "__main__":
    main()
