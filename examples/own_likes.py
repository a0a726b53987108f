"""Compare agents on your own likes. Generated frames replace your files here."""

import numpy as np
import pandas as pd

from social_rec_env.bench import Scenario, benchmark
from social_rec_env.data import read_likes

# 60 readers in 4 book clubs. Each club favours one of the 4 genres of 200 books.
rng = np.random.default_rng(0)
readers, books = np.arange(60), np.arange(200)
favoured = readers[:, None] % 4 == books % 4
liked = np.argwhere(rng.random(favoured.shape) < np.where(favoured, 0.25, 0.01))
genres = np.array(["crime", "history", "poetry", "travel"])

# Each table can also be a path, such as "likes.csv".
likes = read_likes(
    pd.DataFrame(liked, columns=["user", "item"]),
    graph=pd.DataFrame({"follower": readers, "followed": (readers + 4) % 60}),
    tags=pd.DataFrame({"item": books, "tag": genres[books % 4]}),
)
print(likes.account)

if __name__ == "__main__":
    clubs = Scenario("SocialRecLikes-v1", {"likes": likes}, name="book clubs")
    print(benchmark([clubs], ["auto", "independent", "popular"], seeds=3, steps=1000).summary())
