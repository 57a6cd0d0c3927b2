# What a reader would expect of the ready model. These texts are model-written and model-labelled,
# and the model learns from none of them.
negation:
  negative:
    - Not good.
    - I did not enjoy a single minute of it.
    - This kettle isn't worth the money.
    - The staff were not friendly at all.
    - I can't recommend this mattress.
    - It never worked properly.
    - Nothing about the tour was fun.
    - I wouldn't call the seats comfortable.
    - The soup was neither hot nor tasty.
    - I'm not happy with how it fits.
    - Would not buy again
    - No longer a fan of this brand.
  positive:
    - I have no complaints about this blender.
    - It did not disappoint.
    - We never had a single problem with the car.
    - I couldn't be happier with the result.
    - You won't regret ordering the lamb.
    - I can't stop listening to it.
not bad:
  positive:
    - Not bad at all!
    - Really not bad for the price.
    - The coffee wasn't bad at all, actually.
    - Not too shabby, I'd come back.
    - Nothing wrong with it, works as it should.
but:
  negative:
    - The lobby is pretty, but the rooms are filthy.
    - I wanted to love this jacket but it fell apart.
    - Nice screen, but the battery is useless.
    - The actors try hard, but the script is dreadful.
    - It looked great in the photos, but it is cheap junk.
    - Friendly waiter, but the food was cold and bland.
  positive:
    - Delivery was slow, but the chair is wonderful.
    - I was sceptical at first, but now I love it.
    - A little pricey, but worth every penny.
    - The place is small, but the food is outstanding.
    - The manual is confusing, but the camera takes superb pictures.
    - It starts slowly, but the ending is brilliant.
complaints with no sentiment word:
  negative:
    - Broke after two days.
    - The zip came off the first time I wore it.
    - We waited two hours for our main course.
    - It stopped charging within a week.
    - I'm sending it back.
    - There was a hair in my salad.
    - The app logs me out every five minutes.
    - They charged my card twice and nobody answers the phone.
    - The lid leaks all over my bag.
    - Half of the screws were missing.
    - Save your money.
    - I want a refund.
praise with no sentiment word:
  positive:
    - I have already ordered two more.
    - We will be back next summer.
    - Five stars.
    - Still going strong after six years.
    - I would buy it again in a heartbeat.
    - Does exactly what I needed.
emoji:
  negative: [👎, 😡😡, 💩, Arrived today 😞, the new update 🤮, "my order :("]
  positive: [👍, 😍😍, ❤️, Arrived today 😊, the new update 🔥👌, "my order :)", 👍🏽, this phone <3]
capitals:
  negative: [WORST PURCHASE EVER, DO NOT BUY THIS, AWFUL SERVICE!!!, tOtAl WaStE oF mOnEy]
  positive: [BEST PURCHASE EVER, I LOVE THIS THING, AMAZING SERVICE!!!, ReAlLy GrEaT vAlUe]
misspellings:
  negative:
    - terible quality
    - very dissapointed with this
    - horible customer servise
    - what a waist of money
    - it doesnt work
    - sooooo baaad
  positive:
    - awsome product
    - excelent servise
    - i luv it
    - absolutly beautifull
    - higly recomend
    - sooooo goood
plain facts:
  neutral:
    - The parcel arrived on Tuesday.
    - I ordered the blue one in size 10.
    - The hotel is on the corner of Fifth Street.
    - It takes two AA batteries.
    - We had the fish and a salad.
    - The film is set in 1962.
    - I bought this for my brother.
    - The shop opens at nine.
    - There is a switch on the left side.
    - I use it on an Android phone.
    - We flew from Leeds to Dublin in March.
    - The book has twelve chapters.
