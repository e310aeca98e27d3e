"""What the composed prompts are about."""


def phrases(text: str) -> list[str]:
    return [" ".join(phrase.split()) for phrase in text.split(",")]


SUBJECTS = phrases("""
    photosynthesis, black holes, the Roman Empire, inflation, machine learning, climate change,
    the immune system, jazz, democracy, earthquakes, the French Revolution, DNA, electric cars,
    the internet, evolution, quantum mechanics, the stock market, renewable energy, ancient Egypt,
    social media, the human brain, poetry, cloud computing, the Cold War, vaccines, gravity,
    Buddhism, the water cycle, cryptography, the Renaissance, globalization, meditation, chess,
    the solar system, taxes, Shakespeare, coral reefs, nuclear power, remote work, free speech,
    probability, calculus, the Industrial Revolution, antibiotics, modern art, public transport,
    recycling, the Olympic Games, Greek mythology, databases, nutrition, stoicism, robots, banking,
    the Amazon rainforest, human rights, classical music, video games, agriculture, photography,
    World War II, electricity, supply and demand, psychology, architecture, journalism, whales,
    space exploration, the United Nations, online privacy, diabetes, football, fashion, cinema,
    the Middle Ages, chemistry, prime numbers, marketing, leadership, immigration, dinosaurs,
    hurricanes, education, friendship, yoga, coffee, Japanese culture, Italian food, the law,
    smartphones, air pollution, mental health, insurance, tourism, operating systems, statistics,
    linguistics, ethics, aviation, deserts, bird migration, genetics, the printing press, dreams,
    Indian history, African wildlife, computer networks, advertising, theatre, urban planning,
    the human heart, magnets, elections, poverty, basketball, science fiction, the Moon, bacteria,
    international trade, creativity, happiness, memory, engineering, the Vikings, painting, rivers
""")

GOALS = phrases("""
    save money, learn Spanish, sleep better, run a marathon, prepare for a job interview,
    write a novel, bake bread, make new friends, reduce stress, start a small business,
    train a puppy, grow tomatoes, buy a used car, study for an exam, lose weight, play the guitar,
    plan a wedding, give a presentation, manage my time, move to a new city, ask for a raise,
    learn to code, quit smoking, cook pasta, paint a room, travel on a budget, write a resume,
    stop procrastinating, eat more vegetables, pay off debt, choose a laptop, lead a team,
    read more books, take better photos, fix a leaking tap, plan a trip to Paris, build a website,
    apologize to a friend, invest for retirement, organize my home, become more confident,
    care for a cat, learn to swim, change careers, write an essay, make a chocolate cake,
    go camping, rent an apartment, keep my passwords safe, build muscle, host a dinner party,
    help my child with homework, deal with a difficult colleague, learn to draw, use less energy,
    start a podcast, get over a cold, choose a university, improve my English, make soup,
    work from home, handle criticism, find a hobby, sell things online, visit New York,
    be a better listener, recover from burnout, clean an oven, pick a birthday gift, learn to drive
""")

CHARACTERS = phrases("""
    a lonely robot, a young wizard, a retired detective, a brave mouse, a lost astronaut, a pirate,
    a shy dragon, a village baker, two sisters, a time traveller, a stray dog, an old fisherman,
    a curious girl, a ghost, a king, a scientist, a talking tree, a nurse, a street musician,
    a clever fox, a soldier, a teacher, an alien, a farmer, a princess, a taxi driver, a painter,
    a boy and his grandfather, a mountain climber, a thief
""")

PLACES = phrases("""
    a dark forest, a small town, a space station, the desert, a busy city, an old castle, a school,
    a tropical island, the Arctic, a night train, a hospital, the far future, London, a garden
""")

PROGRAMS = phrases("""
    reverses a string, checks whether a number is prime, sorts a list, finds the largest element,
    computes a factorial, counts the words in a text, reads a CSV file, removes duplicates,
    does a binary search, merges two sorted lists, checks for a palindrome, sums the even numbers,
    converts Celsius to Fahrenheit, returns the Fibonacci numbers, validates an email address,
    multiplies two matrices, fetches a web page, parses a date, makes a random password,
    finds the greatest common divisor, flattens a nested list, walks a binary tree
""")

LANGUAGES = phrases("Python, JavaScript, Java, C++, Go")

RECIPIENTS = phrases("""
    my manager, a customer, my landlord, a professor, my team, an old friend, a supplier,
    my neighbour, a recruiter, my grandmother
""")

PURPOSES = phrases("""
    ask for a meeting, say thank you, apologize for a delay, ask for advice, share good news,
    decline an invitation, report a problem, follow up on our last conversation, say goodbye,
    ask for more time, introduce myself, invite them to a party
""")

MOODS = phrases("""
    tired, excited, nervous, bored, happy, a bit sad, overwhelmed, curious, proud, frustrated
""")
