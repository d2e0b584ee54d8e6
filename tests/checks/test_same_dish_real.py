from benchmarks.real_photos import real_photos
from benchmarks.same_dish import groups_of, prepared_real, tally


def measured(folder, name):
    photos = [photo for photo in real_photos(folder) if photo.group == name]
    groups = groups_of(prepared_real(photos))
    return tally(groups, [photo.plate for photo in photos], [photo.day for photo in photos])


def test_four_in_five_pairs_from_one_sitting_are_joined(real_plates):
    result = measured(real_plates, "ucerd-species")
    joined, pairs = result.one_sitting
    assert joined >= 0.8 * pairs > 0
    assert result.wrong == (0, 7)


def test_dark_plates_from_one_rig_stay_apart_and_some_are_known_days_later(real_plates):
    result = measured(real_plates, "soil-dilution-plates")
    assert result.wrong == (0, 40)
    assert result.other_days[0] >= 6


def test_swarms_of_one_strain_stay_apart(real_plates):
    assert measured(real_plates, "proteus-swarm-strains").wrong == (0, 66)


def test_plates_with_one_printed_stamp_stay_apart(real_plates):
    assert measured(real_plates, "agar-sample").wrong == (0, 40)
